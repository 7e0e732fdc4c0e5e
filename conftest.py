pytest_plugins = ["aclnn_cts.pytest_plugin.hooks"]
