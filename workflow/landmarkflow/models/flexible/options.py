"""What the flexible model may learn."""

from pydantic import Field

from landmarkflow.study.fields import Section


class Switches(Section):
    """With all of them off it is a landmark supermodel with a ridge penalty."""

    selection: bool = Field(default=True, description="Learn which predictors matter.")
    curves: bool = Field(default=True, description="Learn each predictor's curve.")
    time_effects: bool = Field(default=True, description="Learn how effects change with time.")
    interactions: bool = Field(default=True, description="Learn interactions of two predictors.")
    sojourn: bool = Field(default=True, description="Learn how hazards depend on the time spent in a state.")
    lead_in: bool = Field(default=True, description="Also learn from the time before the first landmark.")
    history: bool = Field(default=True, description="Use all of a marker's measurements, allowing for noise.")
