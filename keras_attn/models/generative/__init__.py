"""What GANs and VAEs share: latents, conditions, and the checks of their networks."""
