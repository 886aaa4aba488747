"""Format prediction results for the web page, the file exports (CSV, Excel, GeoJSON) and the client report."""
