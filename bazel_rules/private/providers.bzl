"""What the rules tell their dependents."""

EthosuModelInfo = provider(
    doc = "The files of a model, or of a bundle's members. Each field maps a model's C name to a " +
          "File, and is empty if `emit` leaves that format out.",
    fields = {
        "source": "The model as it was given.",
        "tflite": "The compiled model, for TFLite Micro.",
        "json": "The report.",
        "html": "The report as a page.",
        "raw": "The `.npz` of command stream and weights.",
        "image": "The `.bin` that firmware loads at run time.",
    },
)

EthosuTargetInfo = provider(
    doc = "An NPU and its memories.",
    fields = {
        "settings": "The value of each target attribute but `config`, by name. `board` may be a File.",
        "config": "The ini Files, in order.",
    },
)
