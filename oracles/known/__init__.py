"""Known deviations of CANN, listed differences of torch, and users' own: each with the exact other behaviour."""
