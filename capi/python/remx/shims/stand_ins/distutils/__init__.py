"""The helpers of `distutils` that programs use while they run. Building needs setuptools."""
