import numpy as np
import slicer
import vtk
from CBCTCorrespondenceLib.logic.pictures import existingPictures
from CBCTCorrespondenceLib.logic.surfaces import COLOR
from CBCTCorrespondenceLib.panel.sideBySide import LAYOUT_ID, Overlay
from panel_case import PanelCase
from slicer.util import arrayFromMarkupsControlPoints as positions


class Reviewing(PanelCase):
    def setUp(self):
        super().setUp()
        self.loadPair()
        self.settings.opensReview = True
        self.views = self.review.views

    def apply(self):
        """In every test, since only the first in a Slicer gets new views."""
        result = super().apply()
        self.assertNotIn(0, self.sliceOffsets(self.views.target), "The views opened at the origin")
        return result

    def sliceOffsets(self, side):
        """The world point at which the side's three slices meet."""
        return [side.sliceNodes[view].GetSliceToRAS().GetElement(axis, 3) for axis, view in enumerate((1, 2, 0))]

    def pixel(self, side, point):
        toRas = slicer.util.arrayFromVTKMatrix(side.sliceNodes[0].GetXYToRAS())
        return np.rint(np.linalg.solve(toRas, [*point, 1])[:2]).astype(int)

    def sendMouse(self, side, event, pixel=(0, 0)):
        interactor = side.sliceWidgets[0].sliceView().interactor()
        interactor.SetEventPosition(*pixel)
        interactor.InvokeEvent(event)

    def chooseRow(self, label):
        table = self.widget("landmarkTable")
        row = next(row for row in range(table.rowCount) if table.item(row, 0).text() == label)
        table.setCurrentCell(row, 0)
        self.settle()
        return row, self.reference.items[0].GetControlPointIndexByLabel(label)

    def test_a_row_jumps_both_sides_and_pointing_shows_the_counterpart(self):
        turn, parent = vtk.vtkTransform(), self.scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
        turn.RotateX(15)
        turn.Translate(200, 0, 40)
        parent.SetMatrixTransformToParent(turn.GetMatrix())
        self.target.SetAndObserveTransformNodeID(parent.GetID())
        result, reference, target = self.apply(), self.views.reference, self.views.target
        self.assertTrue(self.widget("sideBySideButton").checked)
        before, after = positions(self.reference.items[0]), positions(result.markups[0], world=True)

        _row, right = self.chooseRow("Go_R")
        self.assertNear(self.sliceOffsets(reference), before[right], 1e-2)
        self.assertNear(self.sliceOffsets(target), after[right], 1e-2)

        left = self.reference.items[0].GetControlPointIndexByLabel("Go_L")  # In the same axial slice.
        self.sendMouse(reference, "MouseMoveEvent", self.pixel(reference, before[left]))
        self.assertNear(positions(self.views.pointer.marker)[0], after[left], 2)
        self.assertNear(self.sliceOffsets(target), after[left], 2)
        self.sendMouse(reference, "LeaveEvent")
        self.assertNear(self.sliceOffsets(target), after[right], 1e-2)

        self.sendMouse(target, "MouseMoveEvent", self.pixel(target, after[right]))
        self.assertNear(positions(self.views.pointer.marker)[0], before[right], 2)

    def test_leaving_the_review_in_any_way_puts_back_the_layout_and_the_display(self):
        manager, display = slicer.app.layoutManager(), self.reference.items[0].GetDisplayNode()
        before = manager.layout
        self.apply()
        for leave, comeBack in [
            (lambda: self.click("sideBySideButton"), lambda: self.click("sideBySideButton")),
            (lambda: slicer.util.selectModule("Data"), lambda: slicer.util.selectModule("CBCTCorrespondence")),
            (lambda: manager.setLayout(before), lambda: self.click("sideBySideButton")),
        ]:
            self.assertEqual(manager.layout, LAYOUT_ID)
            self.assertFalse(display.IsDisplayableInView(self.views.target.viewIds[0]))
            leave()
            self.settle()
            self.assertEqual((manager.layout, display.GetNumberOfViewNodeIDs()), (before, 0))
            comeBack()
            self.settle()

    def test_the_sides_jump_apart_also_in_a_reopened_scene(self):
        while self.views.reference.addView() or self.views.target.addView():
            pass
        slicer.util.saveScene(str(self.folder / "scene.mrb"))
        self.scene.Clear()
        slicer.util.loadScene(str(self.folder / "scene.mrb"))
        self.settle()
        self.apply()

        before = self.sliceOffsets(self.views.reference)
        self.views.target.sliceNodes[0].JumpAllSlices(11, 12, 13)
        self.assertNear(self.sliceOffsets(self.views.target)[:2], [11, 12], 1e-2)
        self.assertNear(self.sliceOffsets(self.views.reference), before, 1e-2)

    def test_views_that_were_deleted_are_made_again_and_the_ordinary_ones_show_the_target(self):
        manager, tag = slicer.app.layoutManager(), self.views.target.tag + "Coronal"
        while self.views.target.addView():
            pass
        self.scene.RemoveNode(self.scene.GetSingletonNode(tag, "vtkMRMLSliceNode"))
        self.apply()

        orientations = [node.GetOrientation() for node in self.views.target.sliceNodes]
        self.assertEqual(orientations, ["Axial", "Sagittal", "Coronal"])
        self.assertEqual(self.views.target.sliceNodes[2].GetLayoutLabel(), "Target")
        for name, scan in [("Red", self.target), (tag, self.target), ("CBCTReferenceAxial", self.reference.volume)]:
            self.assertEqual(manager.sliceWidget(name).mrmlSliceCompositeNode().GetBackgroundVolumeID(), scan.GetID())
        view, frames = manager.sliceWidget(tag).sliceView(), []
        observer = view.renderWindow().AddObserver("EndEvent", lambda *event: frames.append(event))
        view.scheduleRender()
        self.waitUntil(lambda: frames)  # Drawing was paused for the result.
        view.renderWindow().RemoveObserver(observer)

    def test_doubtful_landmarks_come_first_and_a_dragged_one_is_fed_back(self):
        self.reference.items[0].AddControlPoint([0, 0, 500], "Astray")
        first, table, target = self.apply(), self.widget("landmarkTable"), self.views.target
        self.assertEqual([table.item(0, column).text() for column in (0, 2)], ["Astray", "missing"])
        errors = [float(table.item(row, 1).text().split()[0]) for row in range(1, table.rowCount)]
        self.assertEqual(errors, sorted(errors, reverse=True))
        self.assertFalse(self.widget("refineButton").enabled)

        row, index = self.chooseRow("Go_R")
        carried = positions(first.markups[0])[index]
        start, end = self.pixel(target, carried), self.pixel(target, carried + np.array([0, 6, 0]))
        self.sendMouse(target, "MouseMoveEvent", start)
        slicer.util.clickAndDrag(target.sliceWidgets[0], start=tuple(start), end=tuple(end), steps=4)
        self.settle()
        dragged = positions(first.markups[0])[index]
        self.assertNear(dragged - carried, [0, 6, 0], 2)
        self.assertEqual(table.item(row, 2).text(), "corrected")

        self.click("refineButton")
        self.waitForRun()
        self.assertNotEqual(self.settings.result, first)
        self.assertNear(positions(self.settings.result.markups[0])[index], dragged, 1e-3)

    def test_a_long_table_is_filled_as_it_is_scrolled_and_the_segments_appear_in_their_colours(self):
        for number in range(100):
            self.reference.items[0].AddControlPoint([number / 4, 60, -70], f"P{number}")
        result, table = self.apply(), self.widget("landmarkTable")
        table.scrollToBottom()
        surest = min(result.landmarks, key=lambda landmark: landmark.expectedErrorMm)
        self.assertEqual(table.item(table.rowCount - 1, 1).text(), f"{surest.expectedErrorMm:.1f} mm")

        self.waitUntil(lambda: not self.views.isAddingSurfaces)
        models = [node for node in slicer.util.getNodesByClass("vtkMRMLModelNode") if node.HasPointScalarName(COLOR)]
        segments = result.segmentation.GetSegmentation()
        colors = sorted(segments.GetNthSegment(index).GetColor() for index in range(2))
        self.assertEqual(len(models), 2)
        self.assertNear(np.unique(slicer.util.arrayFromModelPointData(models[0], COLOR), axis=0) / 255, colors, 0.01)

    def test_a_plate_is_listed_as_having_no_counterpart_and_its_row_jumps_there(self):
        voxels = slicer.util.arrayFromVolume(self.target)
        voxels[24:29, 33:38, 10:13] = voxels.max()
        toRas = vtk.vtkMatrix4x4()
        self.target.GetIJKToRASMatrix(toRas)
        self.apply()

        self.widget("overlaySelector").currentIndex = Overlay.NO_COUNTERPART
        self.waitForRun()
        self.widget("placeList").currentRow = 0

        self.assertIn("only in the target", self.widget("placeList").item(0).text())
        self.assertNear(self.sliceOffsets(self.views.target), toRas.MultiplyPoint([11, 35, 26, 1])[:3], 3)

    def test_a_scene_saved_during_the_review_reopens_whole_and_with_the_inputs_as_they_were(self):
        result, display = self.apply(), self.reference.segmentation.GetDisplayNode()
        self.assertFalse(display.IsDisplayableInView(self.views.target.viewIds[0]))
        self.widget("overlaySelector").currentIndex = Overlay.SUPERVOXELS
        self.waitForRun()
        shown = self.views.target.sliceLogics[0].GetSliceCompositeNode().GetLabelVolumeID()
        self.assertEqual(shown, existingPictures(result).targetSupervoxels.GetID())
        self.assertEqual(self.settings.reference.nodes, self.reference.nodes)
        result.markups[0].SetNthControlPointPosition(2, 1, 2, 3)

        def facts(result):
            moved = result.transform.GetTransformToParent().TransformPoint(10, 40, -30)
            mandible = slicer.util.arrayFromSegmentBinaryLabelmap(result.segmentation, segmentId, result.target)
            landmarks = [(each.label, each.expectedErrorMm, each.corrected) for each in result.landmarks]
            folder = self.scene.GetSubjectHierarchyNode().GetItemName(result.folder)
            colors = existingPictures(result).targetSupervoxels.GetDisplayNode().GetColorNode().GetNumberOfColors()
            return np.round(moved, 2).tolist(), mandible.sum(), landmarks, result.segmentFigures, folder, colors

        segmentId = result.segmentation.GetSegmentation().GetNthSegmentID(0)
        expected = facts(result)
        self.assertTrue(slicer.util.saveScene(str(self.folder / "case.mrb")))
        self.scene.Clear()
        slicer.util.loadScene(str(self.folder / "case.mrb"))
        self.assertNotEqual(slicer.app.layoutManager().layout, LAYOUT_ID)
        self.settle()

        self.assertEqual(facts(self.settings.result), expected)
        segmentation = self.widget("segmentationSelector").currentNode()
        self.assertEqual(segmentation.GetDisplayNode().GetNumberOfViewNodeIDs(), 0)
        self.assertTrue(segmentation.GetDisplayNode().GetVisibility2DFill())
        self.assertFalse(segmentation.GetSegmentation().ContainsRepresentation("Closed surface"))
        self.assertEqual(len(self.settings.reference.nodes), 3)
        self.click("refineButton")
        self.waitForRun()
        self.assertNear(positions(self.settings.result.markups[0])[2], [1, 2, 3], 1e-3)
