"""Conformance test suite for the aclnn operators of Huawei CANN."""
