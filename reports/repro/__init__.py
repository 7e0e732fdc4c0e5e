"""What a bug report to the vendor needs: a C++ program and ticket text."""
