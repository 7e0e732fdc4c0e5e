from aclnn_cts.cli import main

if __name__ == "__main__":
    main()
