<?xml version="1.0" encoding="UTF-8"?>
<component type="desktop-application">
  <id>$identifier</id>
  <name>HPC Ferry</name>
  <summary>Move research data between supercomputing centers</summary>
  <metadata_license>MIT</metadata_license>
  <project_license>MIT</project_license>
  <description>
    <p>
      HPC Ferry shows two centers side by side, and copies what you drag between them. Transfers are verified by
      checksum and go on after an interruption.
    </p>
    <p>It works over SSH, also between VPNs that exclude each other, and needs nothing installed at a center.</p>
  </description>
  <launchable type="desktop-id">hpcferry.desktop</launchable>
  <provides>
    <binary>hpcferry</binary>
  </provides>
  <content_rating type="oars-1.1"/>
  <releases>
    <release version="$version" date="$date"/>
  </releases>
  $homepage
</component>
