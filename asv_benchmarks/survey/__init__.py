"""Every public name, by method, size, layout and option, beside its peers. See ``__main__``."""
