pytest_plugins = ["aclnn_cts.plugin"]
