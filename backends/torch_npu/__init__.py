"""torch's operators on a card, through torch_npu."""
