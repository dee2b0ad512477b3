"""The rows, claims and figures of Botoko Ekila et al. (2024), for `reproduce grounded`."""
