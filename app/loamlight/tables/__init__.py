"""Reading text files, workbooks and Parquet as rows of cells, for both spectra and lab sheets."""
