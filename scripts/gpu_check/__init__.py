"""The stages of scripts/gpu-check, which builds or unpacks what they need and then starts this."""
