"""The engines that run a network, one for each runtime."""
