from aclnn_cts.cli import main

main()
