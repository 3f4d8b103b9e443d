"""Print this environment's versions of the libraries that affect scores, for the build argument PINS."""

from importlib.metadata import version

# Those that parse tables, train or store models. Pinning others could conflict with the image's extras.
LIBRARIES = (
    "charset-normalizer",
    "clevercsv",
    "liac-arff",
    "numpy",
    "pandas",
    "pyarrow",
    "python-calamine",
    "scikit-learn",
    "scipy",
    "skops",
    "xgboost",
)

print(*(f"{library}=={version(library)}" for library in LIBRARIES))
