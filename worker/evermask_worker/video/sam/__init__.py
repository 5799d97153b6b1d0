"""The engine `sam`: LWL-RCL on the resident SAM alone."""
