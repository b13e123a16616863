"""The rule language of NodeFeatureRule."""
