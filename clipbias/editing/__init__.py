"""CLIP-based face editing, its debiasing, and the scores of both (Tanjim et al., WACV 2024)."""
