"""How other cameras, weather and stitching change a scene."""

import cv2
import numpy as np

from bundled.painting import LUMA, log_uniform, noise, pick

HAZES = np.float32([(170, 190, 225), (200, 200, 205), (225, 185, 195), (150, 175, 190)])
_ENLARGING = (cv2.INTER_LINEAR, cv2.INTER_CUBIC)
_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])


def photograph(
    rng: np.random.Generator, pixels: np.ndarray, coarseness: float, strength: float, stretch: bool
) -> np.ndarray:
    """Return 8-bit pixels with other colours and detail, as if `coarseness` times as coarse."""
    side = len(pixels)
    if rng.random() < 0.2 * strength**2:  # conifers in a dry summer are olive, not green
        pixels[..., 0] += (pixels[..., 1] - pixels[..., 0]).clip(0) * rng.uniform(0.3, 0.85)
    pixels = _change_colours(rng, pixels, strength).clip(0, 255).astype(np.uint8)
    tones = 255 * np.linspace(0, 1, 256) ** np.exp(rng.uniform(-0.3, 0.3) * strength)
    pixels = cv2.LUT(pixels, tones.round().astype(np.uint8))
    if rng.random() < 0.15 * strength:  # stitching swirls the crowns of tall trees
        y, x = np.mgrid[:side, :side].astype(np.float32)
        grain, reach = rng.uniform(6, 16), np.float32(rng.uniform(0.5, 2))
        x += reach * noise(rng, side, side, grain)
        y += reach * noise(rng, side, side, grain)
        pixels = cv2.remap(pixels, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    if coarseness > 1:
        pixels = cv2.resize(pixels, (round(side / coarseness),) * 2, interpolation=cv2.INTER_AREA)
    if stretch:
        pixels = _stretch_bands(rng, pixels)
    amount = rng.uniform(-0.3, 2) if coarseness > 2 else rng.uniform(-0.5, 1)
    pixels = cv2.addWeighted(pixels, 1 + amount, cv2.GaussianBlur(pixels, (3, 3), 0), -amount, 0)
    if rng.random() < 0.3:
        grain = rng.standard_normal(pixels.shape, np.float32) * np.float32(rng.uniform(1, 4))
        pixels = (pixels + grain).clip(0, 255).astype(np.uint8)
    if rng.random() < (0.5 if coarseness > 1 else 0.1):
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(70, 96))]
        pixels = cv2.imdecode(cv2.imencode(".jpg", pixels, quality)[1], cv2.IMREAD_COLOR)
    method = pick(rng, _ENLARGING)
    return cv2.resize(pixels, (side, side), interpolation=method)


def photograph_from_far(
    rng: np.random.Generator, pixels: np.ndarray, coarsest: float
) -> np.ndarray:
    """Return 8-bit pixels as a national survey gives them: coarse, stretched and blotchy."""
    side = len(pixels)
    pixels = _change_colours(rng, pixels, 0.7).clip(0, 255).astype(np.uint8)
    coarse = round(side / rng.uniform(2.8, coarsest))  # its detail is often coarser than its pixels
    pixels = cv2.resize(pixels, (coarse, coarse), interpolation=cv2.INTER_AREA)
    amount = rng.uniform(-0.5, 1.2)
    pixels = cv2.addWeighted(pixels, 1 + amount, cv2.GaussianBlur(pixels, (3, 3), 0), -amount, 0)
    values = pixels.astype(np.float32)
    if rng.random() < 0.85:
        values = _stretch_bands(rng, pixels).astype(np.float32)
        light = values @ LUMA
        gain = np.clip(rng.uniform(35, 65) / (light.std() + 1), 1, 2.5)
        values = (values - light.mean()) * gain + np.float32(rng.uniform(85, 140))
    grey = (values @ LUMA)[..., None]
    usual = (values - grey).mean(axis=(0, 1))
    values -= usual * np.float32(rng.uniform(0, 0.7))
    for _ in range(2):  # from green to purple, in patches as wide as crowns or stands
        blotches = noise(rng, coarse, coarse, log_uniform(rng, 1.5, 9))[..., None]
        values += blotches * np.float32((0.6, -0.5, 0.9)) * np.float32(rng.uniform(1, 10))
    pixels = values.clip(0, 255).astype(np.uint8)
    return cv2.resize(pixels, (side, side), interpolation=pick(rng, _ENLARGING))


def shade(rng: np.random.Generator, pixels: np.ndarray) -> np.ndarray:
    """Darken the middle tones and turn the shadows purple, as on a slope away from the sun."""
    tones = np.linspace(0, 1, 256)[:, None] ** (
        rng.uniform(1.2, 2) * rng.uniform((0.92, 1, 0.85), (1.03, 1, 1))
    )
    black = rng.uniform((5, 0, 20), (30, 10, 55))
    return cv2.LUT(pixels, (black + tones * (255 - black)).astype(np.uint8)[None])


def _stretch_bands(rng: np.random.Generator, pixels: np.ndarray) -> np.ndarray:
    """Stretch each band by itself, as a GIS does on export. Forest loses most of its green."""
    height, width = pixels.shape[:2]
    values = pixels.astype(np.float32)
    low, high = np.percentile(values[::2, ::2].reshape(-1, 3), (2, 97), axis=0)
    dark = rng.uniform(-10, 30) + rng.uniform((0, -15, 5), (25, 0, 45))
    light = rng.uniform(100, 260) * np.exp(rng.uniform((-0.12, 0, -0.25), (0.02, 0.03, 0)))
    gain = np.minimum((light - dark) / (high - low + 1), 5)
    stretched = (values - (low + high) / 2) * gain + (dark + light) / 2
    values += (stretched - values) * rng.uniform(0.75, 1)
    for band in (0, 2):
        values[..., band] += noise(rng, height, width, log_uniform(rng, 1.5, 8)) * rng.uniform(1, 7)
    return values.clip(0, 255).astype(np.uint8)


def _change_colours(rng: np.random.Generator, pixels: np.ndarray, strength: float) -> np.ndarray:
    def factor(spread: float, *shape: int) -> np.ndarray:
        return np.exp(rng.uniform(-spread, spread, shape) * strength)

    turn = np.radians(rng.uniform(-7, 7)) * strength
    chroma = np.eye(3)
    chroma[1:, 1:] = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    chroma[1:, 1:] *= factor(0.45)
    mix = np.linalg.inv(_TO_YIQ) @ chroma @ _TO_YIQ
    mean = float(pixels[::8, ::8].reshape(-1, 3).mean(axis=0) @ LUMA) + 5
    exposure = factor(0.3) * (log_uniform(rng, 90, 150) / mean) ** rng.uniform(0, 0.6 * strength)
    mix *= exposure * factor(0.09, 3, 1)
    contrast = factor(0.25) * 1.08
    mix, lift = mix * contrast, np.full(3, (1 - contrast) * mean * exposure)
    if rng.random() < 0.3:
        haze = rng.uniform(0.05, 0.3) * strength
        mix, lift = mix * (1 - haze), lift * (1 - haze) + haze * pick(rng, HAZES)
    return cv2.transform(pixels, np.column_stack([mix, lift]))
