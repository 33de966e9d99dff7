"""The public rules. docs/bazel.md is their manual."""

load("//bazel_rules/private:commands.bzl", _ethosu_firmware_test = "ethosu_firmware_test", _ethosu_model_test = "ethosu_model_test")
load("//bazel_rules/private:elf_check.bzl", _ethosu_elf_check = "ethosu_elf_check")
load("//bazel_rules/private:library.bzl", _ethosu_bundle = "ethosu_bundle", _ethosu_model = "ethosu_model")
load("//bazel_rules/private:providers.bzl", _EthosuModelInfo = "EthosuModelInfo")
load("//bazel_rules/private:target.bzl", _ethosu_target = "ethosu_target")
load("//bazel_rules/private:toolchain.bzl", _ethosu_toolchain = "ethosu_toolchain")

ethosu_model = _ethosu_model
ethosu_bundle = _ethosu_bundle
ethosu_target = _ethosu_target
ethosu_model_test = _ethosu_model_test
ethosu_firmware_test = _ethosu_firmware_test
ethosu_elf_check = _ethosu_elf_check
ethosu_toolchain = _ethosu_toolchain
EthosuModelInfo = _EthosuModelInfo
