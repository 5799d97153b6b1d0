"""Tracking objects through videos by online learning: LWL-RCL, from the CLVOS23 paper."""
