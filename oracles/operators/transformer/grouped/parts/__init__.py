"""What the grouped products share.

The roles are x, weight, bias, scale (of the weights, applied to the product), w_scale and w_offset (applied to the
weights), x_scale, groups, and listing, which is groupListType.
"""
