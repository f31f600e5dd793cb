"""What old code uses of the modules that Python and setuptools have dropped."""
