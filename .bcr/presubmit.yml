# Before submitting, put the repository's OWNER and its maintainers in metadata.template.json.
bcr_test_module:
  module_path: examples
  matrix:
    platform: [ubuntu2404]
    bazel: [7.x, 8.x, 9.x]
  tasks:
    host_tests:
      name: Build and test the examples on the host
      platform: ${{ platform }}
      bazel: ${{ bazel }}
      test_targets:
        - //bundle:host_test
        - //classifier:host_test
        - //classifier:shapes_test
