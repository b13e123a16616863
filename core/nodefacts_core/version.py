"""The product's version. The package's metadata, the chart and the image's tag come from here."""

VERSION = "0.2.0"
