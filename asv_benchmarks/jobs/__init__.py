"""Every job, by name. Each module here holds one family's jobs, in a list named ``JOBS``."""

from importlib import import_module
from pkgutil import iter_modules

JOBS = {
    job.name: job
    for family in iter_modules(__path__)
    for job in import_module(f"{__name__}.{family.name}").JOBS
}
