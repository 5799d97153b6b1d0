"""The engine `fused`: SAM 2.1 proposes masks, and LWL-RCL on DINOv2 says whether they are the object."""
