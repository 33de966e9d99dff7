"""An executable that runs command lines of ethosuc: a shell script, or on Windows a batch file."""

load(":toolchain.bzl", "PYTHON_FLAGS", "package_folders")

SCRIPT_ATTRS = {
    "_bat": attr.label(default = ":command.bat.tpl", allow_single_file = True),
    "_sh": attr.label(default = ":command.sh.tpl", allow_single_file = True),
}

def _sh_word(text, below_root = False):
    return ('"$root"/' if below_root else "") + "'" + text.replace("'", "'\\''") + "'"

def _bat_word(text, below_root = False):
    return '"{}{}"'.format("%root%\\" if below_root else "", text.replace("%", "%%").replace("/", "\\"))

def _in_runfiles(file):
    return file.short_path

def _in_execution_root(file):
    return file.path

def _command_line(toolchain, commands_file, word, locate):
    """Returns the line that starts cli/script.py, quoted by `word`, with files where `locate` says."""
    python = word(toolchain.python) if type(toolchain.python) == "string" else word(locate(toolchain.python), True)
    paths = [locate(toolchain.launcher), locate(toolchain.bytecode)] + package_folders([locate(file) for file in toolchain.packages])
    script = ["--", "script", word(".", True), word(locate(commands_file), True)]
    return " ".join([python] + PYTHON_FLAGS + [word(path, True) for path in paths] + script)

def script(ctx, toolchain, commands, runfiles):
    """Returns the DefaultInfo of the executable.

    Args:
      ctx: Of a rule with SCRIPT_ATTRS.
      toolchain: For the platform that will run it.
      commands: Lists of strings and Files, to each of which its arguments are added. With none, it is `ethosuc` itself.
      runfiles: What the commands need, the toolchain's files among them.

    Returns:
      A DefaultInfo.
    """
    commands_file = ctx.actions.declare_file(ctx.label.name + ".commands.json")
    ctx.actions.write(commands_file, json.encode([
        [word if type(word) == "string" else [_in_runfiles(word), _in_execution_root(word)] for word in command]
        for command in commands
    ]))
    executable = ctx.actions.declare_file(ctx.label.name + (".bat" if toolchain.is_windows else ".sh"))
    word = _bat_word if toolchain.is_windows else _sh_word
    ctx.actions.expand_template(
        template = ctx.file._bat if toolchain.is_windows else ctx.file._sh,
        output = executable,
        is_executable = True,
        substitutions = {
            "{workspace}": ctx.workspace_name,
            "{from_runfiles}": _command_line(toolchain, commands_file, word, _in_runfiles),
            "{from_execution_root}": _command_line(toolchain, commands_file, word, _in_execution_root),
            "{launcher_in_runfiles}": word(_in_runfiles(toolchain.launcher), True),
            "{up_to_execution_root}": "\\".join([".."] * executable.path.count("/")),
        },
    )
    return DefaultInfo(executable = executable, runfiles = runfiles.merge(ctx.runfiles([commands_file])))
