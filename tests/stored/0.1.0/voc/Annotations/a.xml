<annotation><size><width>128</width><height>96</height></size>
<object><name>red</name><bndbox><xmin>31</xmin><ymin>21</ymin><xmax>90</xmax><ymax>70</ymax></bndbox></object>
</annotation>