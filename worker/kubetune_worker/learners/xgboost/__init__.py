"""The XGBoost family. It quantizes each fold once, and continues its boosters from stage to stage."""

FAMILY_NAME = "xgboost"
