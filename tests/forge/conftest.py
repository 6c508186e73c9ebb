from tests.forge.support import desk, opened

__all__ = ["desk", "opened"]
