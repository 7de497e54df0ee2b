"""Images on their way into a model."""

from boxdecode.images.pictures import as_rgb as as_rgb
from boxdecode.images.pictures import size_of as size_of
