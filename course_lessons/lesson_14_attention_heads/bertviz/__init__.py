"""Offline BertViz views, which `course_utils.views.bertviz_views` exports."""
