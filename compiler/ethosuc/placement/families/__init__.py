"""What the NPU needs of each operator. Each module gives `rules(features)`."""
