"""Image sources (directories, network services and the synthetic demo), and the raw store that they feed."""
