"""Made from cli/parameters.py by `make generate`. Do not edit."""

ACCELERATORS = [
    "ethos-u55-32",
    "ethos-u55-64",
    "ethos-u55-128",
    "ethos-u55-256",
    "ethos-u65-256",
    "ethos-u65-512",
    "ethos-u85-128",
    "ethos-u85-256",
    "ethos-u85-512",
    "ethos-u85-1024",
    "ethos-u85-2048",
]

BOARDS = ["alif-ensemble-he", "alif-ensemble-hp", "alif-ensemble-u85", "corstone-300", "corstone-310", "corstone-320", "himax-wiseeye2", "infineon-psoc-edge", "nuvoton-m55m1", "nxp-imx93", "openmv-ae3", "renesas-ra8p1", "synaptics-sr100"]

TARGET_ATTRS = {
    "accelerator": attr.string(values = [""] + ACCELERATORS, doc = "The NPU: ethos-u55-32, ethos-u55-64, ethos-u55-128, ethos-u55-256, ethos-u65-256, ethos-u65-512, ethos-u85-128, ethos-u85-256, ethos-u85-512, ethos-u85-1024, ethos-u85-2048."),
    "board": attr.string(values = [""] + BOARDS, doc = "Sets the NPU, memories, ports, limits and sections at once, and other options override it. It is a name from `ethosuc boards`, or your own board's .ini file."),
    "config": attr.label_list(allow_files = True, doc = "A Vela ini file that defines system configs and memory modes. Arm's are built in."),
    "system_config": attr.string(doc = "The clock and memories around the NPU. The default depends on the NPU."),
    "memory_mode": attr.string(doc = "What lies in which memory: Shared_Sram, Sram_Only, Dedicated_Sram or an ini file's own. The default is Dedicated_Sram on a U65, else Shared_Sram."),
    "arena_cache_size": attr.string(doc = "The size of the fast memory under Dedicated_Sram, else a limit on the arena. It overrides the ini file's."),
    "board_file": attr.label(allow_single_file = True, doc = "Your own board's .ini file, in place of `board`."),
}

OPTION_ATTRS = {
    "optimise": attr.string(doc = "Performance (the default) takes the least SRAM within 2% or 2,000 cycles of the fastest schedule. Size takes the least SRAM that is worth its cycles and flash. Speed turns all the SRAM that a limit allows into speed."),
    "max_sram": attr.string(doc = "Fit in this much SRAM, or fail. 98304, 96K and 96KiB are the same size."),
    "max_flash": attr.string(doc = "Fit the constants and command streams in this size, or fail."),
    "cpu_ops": attr.string_list(doc = "The operators that may stay on the CPU: none, all, or their names. By default any may, with a warning, provided that the NPU gets some work."),
    "force_cpu": attr.string_list(doc = "Builtin operators to leave on the CPU as they are, although the NPU could run them or the compiler could remove them. Naming one of a variable's operators keeps them all."),
    "input_shape": attr.string_list(doc = "The shape of an input whose size the model leaves open. With several such, name each."),
    "signature": attr.string_list(doc = "Keep only these signatures. The default is all."),
    "exact": attr.bool(doc = "Put operators that the NPU cannot compute bit-exactly on the CPU."),
    "integer_io": attr.bool(doc = "Drop the QUANTIZE and DEQUANTIZE at a model's float edges; the header gives their scales."),
    "stream_input": attr.bool(doc = "Ask the firmware for the first input in bands of rows, so that it is never whole in the arena. NAME_invoke_rows() replaces NAME_invoke()."),
    "separate_io": attr.bool(doc = "Keep the inputs and outputs in the firmware's own buffers. NAME_invoke_io() replaces NAME_invoke()."),
    "runtime": attr.string(doc = "What the C is for: direct (the default) needs no interpreter, tflm serves TFLite Micro."),
    "cautious": attr.bool(doc = "For bring-up: let no two operations overlap, and use the NPU only as Arm's compiler does."),
    "tensor_alignment": attr.string(doc = "Start each tensor at a multiple of this many bytes into the arena. The default is 16."),
    "self_test": attr.bool(doc = "Add NAME_self_test(), a known-answer test for board bring-up."),
    "emit": attr.string_list(doc = "The formats to write, of tflite, c, json, html, raw, image. The default is tflite, c and json."),
    "dump": attr.string(doc = "Print the model as that stage of the compiler leaves it, and compile as usual."),
}

SWITCHES = ["exact", "integer_io", "stream_input", "separate_io", "cautious", "self_test"]
LISTS = ["config", "cpu_ops", "force_cpu", "input_shape", "signature", "emit"]
DEFAULT_FORMATS = ["tflite", "c", "json"]
EXTENSIONS = {"tflite": "tflite", "json": "json", "html": "html", "raw": "npz", "image": "bin"}
