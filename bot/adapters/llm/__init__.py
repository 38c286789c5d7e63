"""Language models. A provider is a row in `providers`; `caller` does everything that is the same for all of them."""
