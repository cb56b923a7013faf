"""The viewer's server and its saved pages. The figures come from `wattspan._views`."""
