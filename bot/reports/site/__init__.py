"""The dashboard: static pages that each stand alone. `pages.render_site` makes them. See docs/steer.md."""
