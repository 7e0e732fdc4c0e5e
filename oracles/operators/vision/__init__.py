"""Images, volumes and boxes: resampling, regions of interest and their gradients."""
