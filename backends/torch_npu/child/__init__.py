"""What runs in the child, the only process that loads torch_npu."""
