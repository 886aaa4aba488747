"""Model bundles: their manifests, the runtimes that execute their graphs, and post-processing of the graph outputs."""
