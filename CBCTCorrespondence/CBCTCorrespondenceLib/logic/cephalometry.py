"""The checklist of standard cephalometric points."""

import slicer

from ..i18n import _
from .delivery import show
from .reference import SCAN_ROLE


def standardPoints() -> dict[str, str]:
    """Each label, with where the point is."""
    midline = {
        "N": _("Nasion: the frontonasal suture, in the midline"),
        "S": _("Sella: the centre of the pituitary fossa"),
        "Ba": _("Basion: the front rim of the foramen magnum, in the midline"),
        "ANS": _("Anterior nasal spine: its tip"),
        "PNS": _("Posterior nasal spine: its tip"),
        "A": _("A point: the deepest point of the maxilla's front, between ANS and the incisors"),
        "B": _("B point: the deepest point of the mandible's front, between the incisors and the chin"),
        "Pog": _("Pogonion: the most forward point of the bony chin"),
        "Gn": _("Gnathion: on the chin, midway between pogonion and menton"),
        "Me": _("Menton: the lowest point of the bony chin"),
    }
    paired = {
        "Or": _("Orbitale: the lowest point of the orbital rim"),
        "Po": _("Porion: the highest point of the bony ear canal's opening"),
        "Co": _("Condylion: the upper rear point of the condyle"),
        "Go": _("Gonion: the angle of the mandible, where its lower and rear borders meet"),
        "U1": _("Upper central incisor: the middle of its edge"),
        "L1": _("Lower central incisor: the middle of its edge"),
        "U6": _("Upper first molar: the tip of its mesiobuccal cusp"),
        "L6": _("Lower first molar: the tip of its mesiobuccal cusp"),
    }
    sides = {"R": _("{point} (patient's right)"), "L": _("{point} (patient's left)")}
    return midline | {
        f"{label}_{side}": text.format(point=point) for label, point in paired.items() for side, text in sides.items()
    }


def addChecklist(scene: slicer.vtkMRMLScene, volume: slicer.vtkMRMLNode) -> slicer.vtkMRMLMarkupsFiducialNode:
    """A point list on the scan, with every standard point named and none placed."""
    node = scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", scene.GenerateUniqueName(_("Cephalometric points")))
    node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
    node.SetNodeReferenceID(SCAN_ROLE, volume.GetID())
    with slicer.util.NodeModify(node):
        for index, (label, description) in enumerate(standardPoints().items()):
            node.UnsetNthControlPointPosition(node.AddControlPoint([0, 0, 0], label))
            node.SetNthControlPointDescription(index, description)
    node.SetFixedNumberOfControlPoints(True)  # Deleting a point then unplaces it, and keeps its row.
    show(node)
    return node
