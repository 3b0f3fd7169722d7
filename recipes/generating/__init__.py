"""What the recipes for GANs and VAEs share."""
