"""What the glue of Lightning, transformers and Accelerate has in common."""
