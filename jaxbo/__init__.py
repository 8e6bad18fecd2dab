from jaxbo.space import Box

__all__ = ["Box"]
