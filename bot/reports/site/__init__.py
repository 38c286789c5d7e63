"""The dashboard: static pages that each stand alone. `pages.plan_site` makes them. See docs/steer.md."""
