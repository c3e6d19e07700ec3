"""The credit and the notes on the cards of the bundled models."""

BASE_CREDIT = (
    "Trained on data_attackedtree from dorbodwolf/darknet (the repository's public-domain notice; "
    "nothing specific to the data). Backgrounds from EuroSAT (Helber, Bischke, Dengel and Borth; "
    "Copernicus Sentinel-2; MIT) and drone_dataset_brighton_beach (Piero Toffanin; BSD-2-Clause). "
    "Started from timm's ImageNet weights."
)
DISCOLOURED_CREDIT = (
    f"{BASE_CREDIT} Also trained on: disease_tree_recogniton from Huoditang (CHH-github and "
    "Roboflow; CC BY 4.0); crowns and plots from weecology/DeepTreeAttention and "
    "weecology/DeepForest (Ben Weinstein; imagery by NEON; MIT); Forest Damages: Larch Casebearer "
    "(Swedish Forest Agency, 2021; CDLA-Permissive-1.0, as TorchGeo lists it); odm_data_caliterra "
    "(Dennis Baldwin; CC0); odm_boruszyn_kap (Andrew Zaborowski and OpenStreetMap-PL; CC BY 3.0); "
    "urban-tree-detection-data (Jonathan Ventura and co-authors; CC BY 4.0)."
)
DISCOLOURED_NOTES = (
    "It finds fading, red and grey crowns, whatever the cause; it does not diagnose pine wilt. "
    "It was trained on drone and aircraft pictures from China, the United States and Sweden, in "
    "part with pasted crowns. It misses more trees in open stands than in closed forest, and gives "
    "more false alarms in pixels over 0.3 m. It cannot see a sick tree that is still green."
)
GROUND_CREDIT = f"{DISCOLOURED_CREDIT} Autumn forest from odm_data_garfield_msp (CC0)."
GROUND_NOTES = (
    "It marks autumn, leafless and snowy forest, in which a dead tree cannot be told from a living "
    "one. It was trained on photos of one autumn forest, and on recoloured and drawn forest."
)
LARCH_CREDIT = (
    "Trained on Swedish Forest Agency (2021), Forest Damages: Larch Casebearer, as resized in "
    "florianber/DL_project (CDLA-Permissive-1.0, as TorchGeo lists it). Started from the "
    f"discoloured model: {BASE_CREDIT}"
)
LANDCOVER_CREDIT = (
    "Trained on EuroSAT (Helber, Bischke, Dengel and Borth; Copernicus Sentinel-2; MIT). Started "
    "from timm's ImageNet weights."
)
LANDCOVER_NOTES = (
    "Tells ten kinds of land cover in 8-bit true-colour Sentinel-2 chips of Europe. It knows no "
    "disease: it is the start for training on your own chips."
)
LARCH_NOTES = (
    "Tells light from high insect damage in larch. Healthy larch and other species are found too, "
    "but left out of a survey's trees. It has seen only a few Swedish stands, of unstated "
    "resolution, and few healthy larches."
)
