"""The adapter for CANN: pyACL for the runtime and ctypes for aclnn, in a child process."""
