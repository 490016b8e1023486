"""All that knows Snakemake or the layout of a results folder."""
